import java.nio.file.*;
import org.junit.*;

public class ServiceIT {
    @Test
    public void findsItsOwnService() throws Exception {
        if (System.getenv("HANG") != null) {
            Files.createFile(Path.of("../hanging"));
            Thread.sleep(Long.MAX_VALUE);
        }
        Assert.assertEquals(Files.readString(Path.of("../service")), System.getProperty("port"));
        Assert.assertFalse(Path.of("").toAbsolutePath().endsWith("south") && "1".equals(System.getenv("JR_ATTEMPT")));
    }
}
