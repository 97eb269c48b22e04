package shop;

import org.junit.*;

public class ServiceIT {
    @Test
    public void isUp() {
        Assert.assertTrue(new java.io.File("target/up").exists());
    }
}
