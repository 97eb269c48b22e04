package jenkinsresilient;

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Properties;
import java.util.jar.JarFile;

/** Stands in for Surefire's fork. It runs no test, but saves how it was started, and the files that it was given. */
public final class Capture {
    private Capture() {}

    public static void main(String[] given) throws IOException {
        // An execution with several providers forks once for each.
        Path folder = Paths.get(given[0]);
        Path into = folder.resolve("fork-" + folder.toFile().list((parent, name) -> name.startsWith("fork-")).length);
        List<String> words = Arrays.asList(given).subList(1, given.length);
        int main = words.size() - 1;
        while (!words.get(main).equals("-jar") && !words.get(main).startsWith("@")) {
            main--;
        }
        boolean modular = words.get(main).startsWith("@");
        // The rest are a folder, the name of a dump file, and one or two files in that folder.
        List<String> files = words.subList(main + (modular ? 1 : 2), words.size());
        Files.write(into, Json.line(Json.object(
                "java", Paths.get(System.getProperty("java.home"), "bin", "java").toString(),
                "javaVersion", Integer.valueOf(System.getProperty("java.specification.version").replace("1.8", "8")),
                "options", words.subList(0, main),
                "classPath", modular ? null : classPath(new File(words.get(main + 1))),
                "moduleOptions", modular ? read(words.get(main).substring(1)) : null,
                "cwd", System.getProperty("user.dir"),
                "env", System.getenv(),
                "settings", load(files.get(0), files.get(2)),
                "properties", files.size() > 3 ? load(files.get(0), files.get(3)) : null)));
    }

    private static String read(String file) throws IOException {
        return new String(Files.readAllBytes(Paths.get(file)));
    }

    private static Properties load(String folder, String name) throws IOException {
        Properties properties = new Properties();
        try (InputStream stream = Files.newInputStream(Paths.get(folder, name))) {
            properties.load(stream);
        }
        return properties;
    }

    /** The jar holds only a class path, whose entries are relative to the jar's own place. */
    private static List<String> classPath(File jar) throws IOException {
        List<String> entries = new ArrayList<>();
        try (JarFile file = new JarFile(jar)) {
            for (String entry : file.getManifest().getMainAttributes().getValue("Class-Path").split(" +")) {
                entries.add(new File(jar.getCanonicalFile().toURI().resolve(entry)).getPath());
            }
        }
        return entries;
    }
}
