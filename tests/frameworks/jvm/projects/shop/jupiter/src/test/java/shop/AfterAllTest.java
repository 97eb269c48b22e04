package shop;

import org.junit.jupiter.api.*;
import shop.core.Script;

class AfterAllTest {
    @AfterAll
    static void disconnect() {
        Script.run("disconnect", true);
    }

    @Test
    void queries() {}
}
