package shop;

import org.testng.annotations.*;
import shop.core.Script;

public class StockTest {
    @DataProvider
    public Object[][] sizes() {
        return new Object[][] {{"small", new Object()}, {"large", new Object()}};
    }

    @Test(dataProvider = "sizes")
    public void fits(String size, Object box) {
        Script.run("fits " + size, size.equals("large"));
    }

    @Test
    public void fitsAll() {
        Script.run("fitsAll", false);
    }
}
