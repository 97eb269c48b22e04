package shop;

import org.junit.runners.Parameterized;
import shop.core.Script;

@org.junit.runner.RunWith(Parameterized.class)
public class OldRowsTest {
    @Parameterized.Parameter
    public String row;

    @Parameterized.Parameters
    public static Object[] rows() {
        return Script.ATTEMPT == 1 ? new Object[] {"bad", "good"} : new Object[] {"good", "bad"};
    }

    @org.junit.Test
    public void moves() {
        assert row.equals("good");
    }
}
