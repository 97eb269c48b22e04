package shop;

import org.testng.annotations.*;
import shop.core.Script;

public class ChainTest {
    @Test
    public void orders() {
        Script.run("orders", true);
    }

    @Test(dependsOnMethods = "orders")
    public void pays() {
        Script.run("pays", false);
    }
}
