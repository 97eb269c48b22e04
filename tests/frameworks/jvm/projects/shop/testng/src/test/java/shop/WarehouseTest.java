package shop;

import org.testng.annotations.*;
import shop.core.Script;

public class WarehouseTest {
    @BeforeClass
    public void unlock() {
        Script.run("unlock", true);
    }

    @Test
    public void picks() {}
}
