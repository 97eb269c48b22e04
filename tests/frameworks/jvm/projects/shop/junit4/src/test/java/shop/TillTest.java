package shop;

import org.junit.*;
import shop.core.Script;

public class TillTest {
    @Rule
    public org.junit.rules.TestName name = new org.junit.rules.TestName();

    @After
    public void lock() {
        if (name.getMethodName().equals("opens")) {
            Script.run("lock", true);
        }
    }

    @Test
    public void opens() {
        System.out.println("opening");
        Script.run("opens", true);
    }

    @Test
    public void opensAgain() {
        Script.run("opensAgain", false);
    }

    @Test
    @Ignore("not yet")
    public void ignored() {}
}
