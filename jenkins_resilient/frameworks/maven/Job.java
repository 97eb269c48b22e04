package jenkinsresilient;

import java.io.IOException;
import java.net.URLDecoder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** What one JVM is to do. Each line of its file is a key and its values, URL-encoded and parted by spaces. */
final class Job {
    final Path folder;
    /** The classes of each case, in order. Events name a case by its index. */
    final List<List<String>> units = new ArrayList<>();

    private final Map<String, String> values = new HashMap<>();

    Job(Path folder) throws IOException {
        this.folder = folder;
        for (String line : Files.readAllLines(folder.resolve("job"))) {
            List<String> words = new ArrayList<>();
            for (String word : line.split(" ")) {
                words.add(URLDecoder.decode(word, "UTF-8"));
            }
            String key = words.remove(0);
            if (key.equals("unit")) {
                units.add(words);
            } else {
                values.put(key, String.join("", words));
            }
        }
    }

    /** Empty if it was not given. */
    String get(String key) {
        return values.getOrDefault(key, "");
    }

    boolean has(String key) {
        return !get(key).isEmpty();
    }
}
