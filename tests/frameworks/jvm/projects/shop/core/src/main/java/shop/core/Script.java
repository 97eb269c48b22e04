package shop.core;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;

/** Makes tests misbehave on cue, and keeps a trace of what ran where. */
public final class Script {
    /** 0 under plain Maven. */
    public static final int ATTEMPT = Integer.parseInt(System.getenv().getOrDefault("JR_ATTEMPT", "0"));
    /** What fails at first then fails for good. */
    public static final boolean BROKEN = System.getenv("BROKEN") != null;

    public static void ran(String name) {
        String line = name + "\t" + ATTEMPT + "\t" + ProcessHandle.current().pid() + "\n";
        try {
            Files.writeString(Path.of(System.getenv("TRACE")), line, StandardOpenOption.CREATE, StandardOpenOption.APPEND);
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }

    public static void run(String name, boolean flaky) {
        ran(name);
        if (flaky && (ATTEMPT <= 1 || BROKEN)) {
            throw new AssertionError(name + " failed");
        }
    }
}
