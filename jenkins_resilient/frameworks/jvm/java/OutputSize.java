package jenkinsresilient;

import java.io.File;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;

/** This JVM's output is a pipe, which its keeper moves into a file: see SizeRequests in worker/spool.py. */
final class OutputSize {
    private final File file;
    private final FileOutputStream ask;
    private final FileInputStream done;

    OutputSize(File file) throws IOException {
        boolean piped = new File(file + ".ask").exists();
        this.file = file;
        ask = piped ? new FileOutputStream(file + ".ask") : null;
        done = piped ? new FileInputStream(file + ".done") : null;
    }

    /** How many bytes this JVM and its children have written so far. */
    long get() {
        try {
            if (ask != null) {
                ask.write(0);
                done.read();
            }
        } catch (IOException keeperGone) {
            return file.length(); // The job is lost with its keeper.
        }
        return file.length();
    }
}
