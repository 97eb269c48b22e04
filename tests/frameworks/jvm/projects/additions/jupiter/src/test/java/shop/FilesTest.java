package shop;

import java.nio.file.*;
import org.junit.jupiter.api.*;
import shop.core.Script;

class FilesTest {
    void leave(Object text) throws Exception {
        Files.writeString(Path.of(System.getenv("JR_ARTIFACTS"), "x"), text.toString(), StandardOpenOption.CREATE_NEW);
    }

    @Test
    void steady() throws Exception {
        leave("steady");
    }

    @Test
    void flaky() throws Exception {
        leave(Script.ATTEMPT);
        Assertions.assertEquals(2, Script.ATTEMPT);
    }
}
