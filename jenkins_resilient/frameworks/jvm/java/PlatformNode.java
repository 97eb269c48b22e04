package jenkinsresilient;

import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.junit.platform.engine.TestSource;
import org.junit.platform.engine.support.descriptor.ClassSource;
import org.junit.platform.engine.support.descriptor.MethodSource;
import org.junit.platform.launcher.TestIdentifier;

/** A test or a group of tests on the JUnit Platform. */
final class PlatformNode {
    private static final Pattern ROW_NUMBER = Pattern.compile(":#?(\\d+)\\]$");

    /** Null for an engine. */
    final Unit unit;

    private final TestIdentifier identifier;
    private final PlatformNode parent;
    private final boolean generated;
    private final String owner;
    /** The source of the nearest method around it, if there is one. */
    private final MethodSource method;
    /** The names of the groups between its class and itself, and its own: a Cucumber feature and a scenario, say. */
    private final String path;
    /** The names of all the groups around it, and its own, without the numbers that only count rows. */
    private final String row;
    private Test test;

    /** `first` gets the tests that an engine finds without being given a class. */
    PlatformNode(
            TestIdentifier identifier, PlatformNode parent, Map<String, Unit> units, Unit first, boolean generated) {
        this.identifier = identifier;
        this.parent = parent;
        this.generated = generated;
        TestSource source = identifier.getSource().orElse(null);
        String display = identifier.getDisplayName();
        MethodSource above = parent == null ? null : parent.method;
        method = above == null && source instanceof MethodSource ? (MethodSource) source : above;

        String outer = parent == null ? "" : parent.owner;
        boolean isClass = above == null && source instanceof ClassSource;
        // The source of an inherited method may name the class that declares it.
        owner = isClass ? ((ClassSource) source).getClassName()
                : outer.isEmpty() && method != null ? method.getClassName() : outer;
        boolean isEngine = identifier.getUniqueId().matches("(.*/)?\\[engine:[^/]*");
        boolean begins = parent == null || isEngine || !owner.equals(outer) && isClass && !identifier.isTest();
        path = begins ? "" : parent.path.isEmpty() ? display : parent.path + "::" + display;

        Matcher number = ROW_NUMBER.matcher(identifier.getUniqueId());
        String plain = generated && number.find()
                ? display.replaceFirst("(?<!\\d)" + number.group(1) + "(?!\\d)", "")
                : Test.unnumbered(display);
        row = parent == null ? "" : parent.row + "\n" + plain;
        unit = parent == null ? null : parent.unit != null ? parent.unit : units.getOrDefault(owner, first);
    }

    boolean isClassOrEngine() {
        return path.isEmpty();
    }

    /** Whether a unit's work in one engine starts and ends with this node. */
    boolean isOutermost() {
        return parent != null && parent.unit == null;
    }

    synchronized Test test() {
        if (test == null) {
            String function = method == null ? "" : method.getMethodName();
            String signature = method == null ? path : function + "(" + method.getMethodParameterTypes() + ")";
            String name = method == null ? path : name(function);
            test = new Test(unit, owner, function, name, identifier.getDisplayName(), signature, row);
            test.address = identifier.getUniqueId();
            test.generated = generated;
        }
        return test;
    }

    /** As Surefire reports it, but always starting with the method. */
    private String name(String function) {
        String name = identifier.getLegacyReportingName().replace("(" + owner + ")", "").replaceFirst("\\(\\)$", "");
        return name.matches("(?s)" + Pattern.quote(function) + "([^\\w$].*)?") ? name : function + "::" + name;
    }
}
