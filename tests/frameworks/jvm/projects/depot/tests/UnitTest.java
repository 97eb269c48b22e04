import org.junit.*;

public class UnitTest {
    @Test
    public void findsNoService() {
        Assert.assertFalse(new java.io.File("../service").exists());
    }
}
