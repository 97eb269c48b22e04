package jenkinsresilient;

import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;

/** One test, in terms that hold for every test framework. */
final class Test {
    /** The address of an object differs between two runs of the same test. */
    private static final Pattern ADDRESS = Pattern.compile("@[0-9a-f]{4,8}\\b|(?<=\\$\\$Lambda)[$/0-9a-fx]+");
    /** Annotations that switch a test off for a reason that no other test's failure can have caused. */
    private static final String OFF =
            "(org\\.junit|spock\\.lang)\\.(.*\\.)?(Ignore|Disabled|(En|Dis)abled(On|For|In|IfEnvironment).*)";

    /** Null for a test that runs only because one of the job's depends on it. */
    final Unit unit;
    /** The class that runs it, and its method there. Either may be empty. */
    final String owner;
    final String function;
    final String name;
    final String title;
    /** A digest that all the rows of one method share. */
    final String method;
    /** A digest of what it is called, without its number. Rows may change places from one JVM to the next. */
    final String label;

    /** By which the framework can select it. */
    String address = "";
    /** It became known only as its method ran. */
    boolean generated;

    /** Under which it is reported: none for a test that merely ran along. */
    final List<String> keys = new ArrayList<>();
    boolean identified;
    long began;
    /** The fields of its last event. */
    Map<String, Object> result;

    /** `method` tells its method from the others of `owner`, and `row` tells it from that method's other tests. */
    Test(Unit unit, String owner, String function, String name, String title, String method, String row) {
        this.unit = unit;
        this.owner = owner;
        this.function = function;
        this.name = steady(name);
        this.title = steady(title);
        this.method = digest(owner + "\n" + method);
        label = digest(owner + "\n" + method + "\n" + row);
    }

    private static String steady(String text) {
        return ADDRESS.matcher(text).replaceAll("");
    }

    /** FNV-1a. The text may be long, or hold a secret. */
    private static String digest(String text) {
        long hash = 0xcbf29ce484222325L;
        for (char letter : steady(text).toCharArray()) {
            hash = (hash ^ letter) * 0x100000001b3L;
        }
        return Long.toHexString(hash);
    }

    /** The name of a JUnit 4 row without its number. */
    static String unnumbered(String name) {
        return name.replaceFirst("(?<=\\[)\\d+(?=[\\]:])", "");
    }

    /** `number` counts the tests that have its label. */
    String key(int number) {
        return label + " " + number + " " + method + (generated ? " row" : "");
    }

    /** Its method, as a path on jr's command line names it. */
    String path() {
        return unit.qualified(owner, function);
    }

    boolean hasOutcome(String outcome) {
        return result != null && outcome.equals(result.get("outcome"));
    }

    /** Whether its source switches it off. */
    boolean isDisabled() {
        try {
            Class<?> type = Class.forName(owner, false, ClassLoader.getSystemClassLoader());
            for (Class<?> each = type; each != null; each = each.getEnclosingClass()) {
                if (Unit.isMarked(each.getAnnotations(), OFF)) {
                    return true;
                }
            }
            List<Method> namesakes = Unit.methodsOf(type);
            namesakes.removeIf(each -> !each.getName().equals(function));
            return !namesakes.isEmpty()
                    && namesakes.stream().allMatch(each -> Unit.isMarked(each.getAnnotations(), OFF));
        } catch (ClassNotFoundException | LinkageError noClass) {
            return false;
        }
    }
}
