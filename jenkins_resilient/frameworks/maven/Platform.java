package jenkinsresilient;

import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Stands between Surefire's provider and the JUnit Platform. The provider's filters, parameters and names stay, while
 * we learn each test's identity and can select one parameter, which Surefire's own selection cannot.
 */
final class Platform {
    private static final String LAUNCHER = "org.junit.platform.launcher.";

    private final Job job;
    private final Journal journal;
    private final Reporter reporter;
    private final ClassLoader loader;
    private final Runner.Scope scope;
    private final Map<String, Integer> units = new HashMap<>();
    private final Map<Object, Node> nodes = new ConcurrentHashMap<>();
    private final Set<Node> ended = ConcurrentHashMap.newKeySet();
    private final Map<Integer, Integer> unfinished = new ConcurrentHashMap<>();
    private volatile Object plan;

    Platform(Job job, Journal journal, Reporter reporter, ClassLoader loader, Runner.Scope scope) {
        this.job = job;
        this.journal = journal;
        this.reporter = reporter;
        this.loader = loader;
        this.scope = scope;
        for (int unit = 0; unit < job.units.size(); unit++) {
            for (String name : job.units.get(unit)) {
                units.put(name, unit);
                // A nested class that is selected alone runs inside the class that encloses it.
                units.putIfAbsent(name.split("\\$")[0], unit);
            }
        }
    }

    private List<Class<?>> face(String name) throws ClassNotFoundException {
        return Collections.singletonList(loader.loadClass(LAUNCHER + name));
    }

    void attach(Object provider) throws Exception {
        Field field = Mirror.field(provider, "launcherSessionFactory");
        if (field == null) {
            intercept(provider, "launcher");
            return;
        }
        Object sessions = field.get(provider);
        field.set(provider, Mirror.proxy(Collections.singletonList(field.getType()), (self, method, given) -> {
            Object session = Mirror.forward(sessions, method, given);
            Object adapter = Mirror.call(session, "getLauncher");
            if (Mirror.field(adapter, "cancellationToken") != null) {
                Mirror.set(adapter, "cancellationToken", null); // It serves skipAfterFailureCount alone.
            }
            intercept(adapter, "delegate");
            return session;
        }));
    }

    private void intercept(Object holder, String field) throws Exception {
        Object launcher = Mirror.get(holder, field);
        List<Class<?>> faces = new ArrayList<>(face("Launcher"));
        if (launcher instanceof AutoCloseable) {
            faces.add(AutoCloseable.class);
        }
        Mirror.set(holder, field, Mirror.proxy(faces, (self, method, given) -> {
            if (method.getName().equals("execute")) {
                execute(launcher, method, given[0], ((Object[]) given[1]).clone());
                return null;
            }
            return Mirror.forward(launcher, method, given);
        }));
    }

    private void execute(Object launcher, Method execute, Object request, Object[] listeners) throws Exception {
        if (job.has("survey")) {
            for (Node node : read(Mirror.call(launcher, "discover", request))) {
                if (node.method == node) {
                    journal.note("method", node.unit, node.describe());
                }
            }
            return;
        }
        if (scope != Runner.Scope.CLASS) {
            List<Object> selectors = select(read(Mirror.call(launcher, "discover", request)));
            if (selectors.isEmpty()) {
                return;
            }
            request = narrowed(request, selectors);
        }
        Object surefire = listeners[0];
        listeners[0] = Mirror.proxy(face("TestExecutionListener"), (self, method, given) -> {
            try {
                hear(surefire, method, given);
            } catch (Throwable failure) {
                // JUnit would only log it, and a result would be missing from a class that looks whole.
                journal.note("fault", -1, Json.object("detail", Journal.trace(failure)));
            }
            return null;
        });
        Mirror.forward(launcher, execute, new Object[] {request, listeners});
    }

    private List<Node> read(Object found) throws Exception {
        plan = found;
        List<Node> all = new ArrayList<>();
        walk(null, (Collection<?>) Mirror.call(plan, "getRoots"), all);
        return all;
    }

    private void walk(Node parent, Collection<?> identifiers, List<Node> all) throws Exception {
        for (Object identifier : identifiers) {
            Node node = add(identifier, parent);
            all.add(node);
            walk(node, children(node), all);
        }
    }

    private Node add(Object identifier, Node parent) throws Exception {
        Node node = new Node(identifier, parent, units);
        nodes.put(identifier, node);
        return node;
    }

    private Collection<?> children(Node node) throws Exception {
        return (Collection<?>) Mirror.call(plan, "getChildren", node.identifier);
    }

    private List<Object> select(List<Node> all) throws Exception {
        Class<?> factory = loader.loadClass("org.junit.platform.engine.discovery.DiscoverySelectors");
        List<Object> selectors = new ArrayList<>();
        for (Node node : all) {
            if (!node.isMethod(job.get("owner"), job.get("method"))) {
                continue;
            }
            if (scope == Runner.Scope.METHOD || !job.has("key") && node.label().equals(job.get("label"))) {
                selectors.add(Mirror.call(factory, "selectUniqueId", node.id));
            } else if (job.get("key").startsWith(node.id + "/")) {
                selectors.add(Mirror.call(factory, "selectUniqueId", job.get("key")));
            }
        }
        return selectors;
    }

    private Object narrowed(Object request, List<Object> selectors) throws Exception {
        return Mirror.proxy(face("LauncherDiscoveryRequest"), (self, method, given) -> {
            if (!method.getName().equals("getSelectorsByType")) {
                return Mirror.forward(request, method, given);
            }
            return ((Class<?>) given[0]).isInstance(selectors.get(0)) ? selectors : Collections.emptyList();
        });
    }

    private void hear(Object surefire, Method method, Object[] given) throws Exception {
        Map<String, Object> names = reporter.overhear(() -> Mirror.forward(surefire, method, given));
        Node node = nodes.get(given[0]);
        switch (method.getName()) {
            case "testPlanExecutionStarted":
                read(given[0]).forEach(this::expect);
                break;
            case "dynamicTestRegistered":
                expect(add(given[0], nodes.get(((Optional<?>) Mirror.call(plan, "getParent", given[0])).get())));
                break;
            case "executionStarted":
                open(node);
                if (node.test) {
                    note("start", node, names, null, null);
                }
                break;
            case "executionSkipped":
                open(node);
                skip(surefire, node, (String) given[1]);
                close(node);
                break;
            case "executionFinished":
                finish(surefire, node, names, given[1]);
                close(node);
                break;
            default:
        }
    }

    private void expect(Node node) {
        if (node.outermost()) {
            unfinished.merge(node.unit, 1, Integer::sum);
        }
    }

    private void open(Node node) {
        if (node.outermost()) {
            journal.note("open", node.unit);
        }
    }

    private void close(Node node) {
        ended.add(node);
        if (node.outermost() && unfinished.merge(node.unit, -1, Integer::sum) == 0) {
            journal.note("close", node.unit);
        }
    }

    private void finish(Object surefire, Node node, Map<String, Object> names, Object result) throws Exception {
        String status = Mirror.call(result, "getStatus").toString();
        Throwable cause = (Throwable) ((Optional<?>) Mirror.call(result, "getThrowable")).orElse(null);
        if (status.equals("FAILED")) {
            note(node.test ? "end" : "fault", node, names, "failed", cause == null ? null : Journal.trace(cause));
        } else if (status.equals("ABORTED")) {
            String reason = cause == null ? "" : cause.getMessage();
            if (node.test) {
                note("end", node, names, "skipped", reason);
            } else {
                skip(surefire, node, reason);
            }
        } else if (node.test) {
            note("end", node, names, "passed", null);
        }
    }

    /** Skips whichever tests in a node have not ended. */
    private void skip(Object surefire, Node node, String reason) throws Exception {
        Collection<?> children = children(node);
        for (Object child : children) {
            skip(surefire, nodes.get(child), reason);
        }
        if (children.isEmpty() && node.method != null && ended.add(node)) {
            Reporter.Action asking = () -> Mirror.call(surefire, "executionSkipped", node.identifier, reason);
            note("end", node, reporter.overhear(asking), "skipped", reason);
        }
    }

    private void note(String kind, Node node, Map<String, Object> names, String outcome, String detail)
            throws Exception {
        Map<String, Object> fields = node.describe();
        names.values().removeIf(value -> value == null);
        fields.putAll(names);
        fields.putAll(Json.object("outcome", outcome, "detail", detail));
        if ("skipped".equals(outcome)) {
            fields.put("static", Survey.disabled(loader, (String) fields.get("owner"), (String) fields.get("method")));
        }
        journal.note(kind, node.unit, fields);
    }
}
