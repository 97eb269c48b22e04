package jenkinsresilient;

import java.util.Map;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A test or a group of tests on the JUnit Platform. */
final class Node {
    private static final Pattern ROW = Pattern.compile(":#(\\d+)\\]$");

    final Object identifier;
    final Node parent;
    final String id;
    final boolean test;
    /** The index of the case that it belongs to; -1 for an engine, or a group above every class. */
    final int unit;
    /** The nearest of its ancestors, or itself, that is known without running anything and holds no class. */
    final Node method;

    private final String owner;
    private final String name;
    private final String path;
    /** The path without the numbers that only count rows. */
    private final String shape;

    Node(Object identifier, Node parent, Map<String, Integer> units) throws Exception {
        this.identifier = identifier;
        this.parent = parent;
        id = (String) Mirror.call(identifier, "getUniqueId");
        test = (Boolean) Mirror.call(identifier, "isTest");
        String display = (String) Mirror.call(identifier, "getDisplayName");
        Object source = ((Optional<?>) Mirror.call(identifier, "getSource")).orElse(null);
        String type = (String) Mirror.ask(source, "getClassName");
        String function = (String) Mirror.ask(source, "getMethodName");
        boolean template = id.substring(id.lastIndexOf('[')).contains("class-template:");

        Node above = parent == null ? null : parent.method;
        method = above == null && (function != null || test || template) ? this : above;
        // Overloaded methods may share a display name.
        Object signature = method == this ? Mirror.call(identifier, "getLegacyReportingName") : "";
        path = parent == null ? "" : parent.path + "\n" + signature + "\n" + display;
        Matcher row = ROW.matcher(id);
        String index = row.find() ? "(?<!\\d)" + row.group(1) + "(?!\\d)" : "(?<=\\[)\\d+(?=[\\]:])";
        String plain = signature.toString().replaceFirst(index, "") + "\n" + display.replaceFirst(index, "");
        shape = parent == null ? "" : parent.shape + "\n" + plain;
        name = function != null ? function : template ? "" : display;
        // The source of an inherited method may name the class that declares it.
        boolean inherits = parent != null && !parent.owner.isEmpty() && (type == null || function != null);
        owner = inherits ? parent.owner : type != null ? type : "";
        unit = parent != null && parent.unit >= 0 ? parent.unit : units.getOrDefault(type, method == null ? -1 : 0);
    }

    /** Whether the case's work starts and ends with this node. */
    boolean outermost() {
        return unit >= 0 && (parent == null || parent.unit < 0);
    }

    String label() {
        return Journal.label(owner + path);
    }

    boolean isMethod(String className, String methodName) {
        return method == this && owner.equals(className) && name.equals(methodName);
    }

    Map<String, Object> describe() throws Exception {
        Node holder = method == null ? this : method;
        return Json.object(
                "key", id,
                "owner", holder.owner,
                "method", method == null ? null : method.name,
                "label", label(),
                "shape", Journal.label(owner + shape),
                "generated", holder != this,
                "name", Mirror.call(identifier, "getLegacyReportingName"));
    }
}
