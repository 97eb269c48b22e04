package jenkinsresilient;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** Tests share their JVM's JR_ARTIFACTS folder, so what each one leaves there is moved aside as it ends. */
final class Artifacts {
    private static final String FOLDER = System.getenv("JR_ARTIFACTS");

    private Artifacts() {}

    /** The name of the folder that now has the files, if there were any. */
    static String handOver() {
        String[] names = FOLDER == null ? null : new File(FOLDER).list();
        if (names == null || names.length == 0) {
            return "";
        }
        try {
            Path folder = new File(FOLDER).toPath();
            if (Files.isSymbolicLink(folder)) {
                return "";
            }
            Path handed = Files.createTempDirectory(folder.getParent(), "test-");
            for (String name : names) {
                Files.move(folder.resolve(name), handed.resolve(name));
            }
            return handed.getFileName().toString();
        } catch (IOException | RuntimeException unmoved) {
            return ""; // jr takes what is left when the job ends.
        }
    }
}
