package jenkinsresilient;

import java.io.IOException;
import java.net.URLDecoder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** What stages.py asks of this JVM. Each line of its file is a name and some values, URL-encoded. */
final class Job {
    final Map<String, Unit> units = new LinkedHashMap<>();

    private final Map<String, List<List<String>>> lines = new HashMap<>();

    Job(Path file) throws IOException {
        for (String line : Files.readAllLines(file)) {
            List<String> words = new ArrayList<>();
            for (String word : line.split(" ", -1)) {
                words.add(URLDecoder.decode(word, "UTF-8"));
            }
            lines.computeIfAbsent(words.remove(0), name -> new ArrayList<>()).add(words);
        }
        for (List<String> words : all("unit")) {
            units.put(words.get(0), new Unit(words.get(0), words.subList(1, words.size())));
        }
        all("method").forEach(words -> units.get(words.get(0)).methods.add(words.get(1)));
        for (List<String> words : all("test")) {
            units.get(words.get(0)).wanted.add(new Wanted(words.get(1), words.get(2)));
        }
    }

    private List<List<String>> all(String name) {
        return lines.getOrDefault(name, Collections.emptyList());
    }

    List<String> list(String name) {
        return all(name).isEmpty() ? Collections.emptyList() : all(name).get(0);
    }

    boolean has(String name) {
        return !list(name).isEmpty();
    }

    String get(String name) {
        return list(name).get(0);
    }

    /** The lines of this name, each of which is a key and its value. */
    Map<String, String> map(String name) {
        Map<String, String> pairs = new HashMap<>();
        all(name).forEach(words -> pairs.put(words.get(0), words.get(1)));
        return pairs;
    }
}
