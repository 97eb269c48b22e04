package shop;

import org.junit.jupiter.api.*;
import shop.core.Script;

abstract class BaseTest {
    @Test
    void inherited() {
        Script.run("inherited", true);
    }
}
