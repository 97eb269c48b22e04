package jenkinsresilient;

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Properties;
import java.util.jar.Attributes;
import java.util.jar.JarFile;
import java.util.jar.JarOutputStream;
import java.util.jar.Manifest;

/**
 * Stands in for Surefire's fork. It saves its command line, its environment and the files that Surefire is about to
 * delete, with {@link Runner} in the place of Surefire's main class.
 */
public final class Capture {
    private static final String BOOTER = "org.apache.maven.surefire.booter.ForkedBooter";
    private static final String RUNNER = "jenkinsresilient.Runner";

    private Capture() {}

    public static void main(String[] given) throws IOException {
        // An execution with several providers forks once for each.
        int number = 1;
        while (!new File(given[0], String.valueOf(number)).mkdir()) {
            number++;
        }
        Path into = Paths.get(given[0], String.valueOf(number));
        List<String> words = Arrays.asList(given).subList(1, given.length);
        int main = words.size() - 1;
        while (!(words.get(main).equals(BOOTER) || words.get(main).equals("-jar") || words.get(main).startsWith("@"))) {
            main--;
        }
        List<String> options = new ArrayList<>(words.subList(0, main));
        if (words.get(main).equals("-jar")) {
            options.addAll(Arrays.asList("-cp", copyJar(new File(words.get(++main)), into), RUNNER));
        } else if (words.get(main).startsWith("@")) {
            options.add("@" + copyArguments(Paths.get(words.get(main).substring(1)), into));
        } else {
            options.add(RUNNER);
        }

        // Since 2.20 the two files come after their folder and the name of a dump file.
        List<String> files = words.subList(main + 1, words.size());
        Path base = Paths.get(files.size() > 2 ? files.get(0) : "");
        files = files.subList(files.size() > 2 ? 2 : 0, files.size());
        Path booter = Files.copy(base.resolve(files.get(0)), into.resolve("booter.properties"));
        if (files.size() > 1) {
            Files.copy(base.resolve(files.get(1)), into.resolve("system.properties"));
        }
        Properties properties = new Properties();
        try (InputStream stream = Files.newInputStream(booter)) {
            properties.load(stream);
        }
        Files.write(into.resolve("fork.json"), Json.line(Json.object(
                "java", Paths.get(System.getProperty("java.home"), "bin", "java").toString(),
                "options", options,
                "cwd", System.getProperty("user.dir"),
                "env", System.getenv(),
                "properties", properties)));
    }

    /** The jar holds only a class path, whose entries are relative to the jar's own place. */
    private static String copyJar(File jar, Path into) throws IOException {
        Manifest manifest;
        try (JarFile file = new JarFile(jar)) {
            manifest = file.getManifest();
        }
        URI place = jar.getCanonicalFile().toURI();
        List<String> entries = new ArrayList<>();
        for (String entry : manifest.getMainAttributes().getValue(Attributes.Name.CLASS_PATH).split(" +")) {
            entries.add(entry.startsWith("file:") ? entry : place.resolve(entry).toString());
        }
        manifest.getMainAttributes().put(Attributes.Name.CLASS_PATH, String.join(" ", entries));
        Path copy = into.resolve(jar.getName());
        new JarOutputStream(Files.newOutputStream(copy), manifest).close();
        return copy.toString();
    }

    /** The file of options for a project with module-info.java. Latin-1 keeps its bytes, whatever they encode. */
    private static Path copyArguments(Path file, Path into) throws IOException {
        String text = new String(Files.readAllBytes(file), StandardCharsets.ISO_8859_1);
        return Files.write(into.resolve("options"), text.replace(BOOTER, RUNNER).getBytes(StandardCharsets.ISO_8859_1));
    }
}
