package shop;

import org.junit.jupiter.api.*;
import shop.core.Script;

class RegionIT {
    @Test
    void ships() {
        Script.run("ships " + System.getProperty("region"), System.getProperty("region").equals("south"));
    }
}
