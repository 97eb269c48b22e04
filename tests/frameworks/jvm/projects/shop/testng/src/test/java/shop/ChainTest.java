package shop;

import org.testng.annotations.*;
import shop.core.Script;

public class ChainTest {
    @Test
    public void orders() throws Exception {
        // It also runs for the sake of pays, and then sees that test's attempt.
        Script.run("orders", new java.io.File("ordered").createNewFile());
    }

    @Test(dependsOnMethods = "orders")
    public void pays() {
        Script.run("pays", false);
    }
}
