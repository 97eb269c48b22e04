package jenkinsresilient;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.HashMap;
import java.util.Map;
import java.util.UUID;

/** Talks with jr through files, as jvm/build.py describes. */
final class Questions {
    static final Path FOLDER = Paths.get(System.getenv("JR_BUILD"));

    private Questions() {}

    static void tell(String name, Map<String, Object> fields) {
        try {
            Path draft = Files.write(FOLDER.resolve(UUID.randomUUID() + ".draft"), Json.line(fields));
            Files.move(draft, FOLDER.resolve(name), java.nio.file.StandardCopyOption.ATOMIC_MOVE);
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }

    static RuntimeException refuse(String message, String remedy) {
        tell("refusal", Json.object("message", message, "remedy", remedy));
        return new IllegalArgumentException(message);
    }

    static Map<String, Integer> ask(Map<String, Object> question) throws IOException, InterruptedException {
        String name = UUID.randomUUID().toString();
        tell(name + ".question", question);
        Path file = FOLDER.resolve(name + ".answer");
        while (!Files.exists(file)) {
            Thread.sleep(20);
        }
        Map<String, Integer> answer = new HashMap<>();
        Files.readAllLines(file).forEach(line -> answer.put(line.split("=")[0], Integer.valueOf(line.split("=")[1])));
        return answer;
    }
}
