package shop;

import shop.core.Script;

public class Steps {
    @io.cucumber.java.en.When("a {word} pays")
    public void pays(String who) {
        Script.run(who + " pays", who.equals("guest"));
    }
}
