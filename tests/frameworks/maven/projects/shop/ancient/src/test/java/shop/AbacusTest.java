package shop;

import org.junit.*;
import shop.core.Script;

public class AbacusTest {
    @Test
    public void slides() {
        Script.run("slides", true);
    }

    @Test
    public void rests() {}
}
