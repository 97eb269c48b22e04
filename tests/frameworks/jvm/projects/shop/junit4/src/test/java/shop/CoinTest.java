package shop;

import org.junit.*;
import org.junit.runner.RunWith;
import org.junit.runners.Parameterized;
import shop.core.Script;

@RunWith(Parameterized.class)
public class CoinTest {
    @Parameterized.Parameter
    public String coin;

    @Parameterized.Parameters(name = "{0}")
    public static Object[] coins() {
        return new Object[] {"a,b#c+*", "a,b#c+d"};
    }

    @Test
    public void counts() {
        Script.run("counts " + coin, coin.endsWith("*"));
    }
}
