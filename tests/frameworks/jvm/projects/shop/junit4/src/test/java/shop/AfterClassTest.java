package shop;

import org.junit.*;
import shop.core.Script;

public class AfterClassTest {
    @AfterClass
    public static void close() {
        Script.run("close", true);
    }

    @Test
    public void sells() {}
}
