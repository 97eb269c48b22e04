package shop;

import org.junit.jupiter.api.*;
import shop.core.Script;

@TestMethodOrder(MethodOrderer.OrderAnnotation.class)
class StepsTest {
    static boolean opened;

    @Test
    @Order(1)
    void opens() {
        opened = true;
    }

    @Test
    @Order(2)
    void fills() {
        Assertions.assertTrue(opened, "the first step has not run");
        Script.run("fills", true);
    }
}
