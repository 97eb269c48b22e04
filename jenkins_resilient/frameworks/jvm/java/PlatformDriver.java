package jenkinsresilient;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import org.junit.platform.engine.Filter;
import org.junit.platform.engine.FilterResult;
import org.junit.platform.engine.TestDescriptor;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.launcher.EngineFilter;
import org.junit.platform.launcher.PostDiscoveryFilter;
import org.junit.platform.launcher.TagFilter;
import org.junit.platform.launcher.TestExecutionListener;
import org.junit.platform.launcher.TestIdentifier;
import org.junit.platform.launcher.TestPlan;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;

/** The JUnit Platform, with whichever engines the project has: Jupiter, Vintage, Spock, Cucumber and others. */
final class PlatformDriver implements Driver, TestExecutionListener {
    private final Job job;
    private final Tracker tracker;
    private final Map<String, Unit> units = new HashMap<>();
    private final Map<TestIdentifier, PlatformNode> nodes = new ConcurrentHashMap<>();
    /** A unit has one outermost node for each of its classes in each engine. */
    private final Map<Unit, Integer> unfinished = new ConcurrentHashMap<>();
    private final Set<Unit> addressed = ConcurrentHashMap.newKeySet();
    private Unit first;
    private volatile TestPlan plan;

    PlatformDriver(Job job, Tracker tracker) {
        this.job = job;
        this.tracker = tracker;
    }

    @Override
    public boolean takes(Class<?> type) {
        return true;
    }

    @Override
    public void run(List<Unit> given) throws Exception {
        LauncherDiscoveryRequestBuilder request = configured().filters((PostDiscoveryFilter) this::filter);
        first = given.get(0);
        for (Unit unit : given) {
            unit.classNames.forEach(name -> units.put(name, unit));
            // A nested class that is selected alone runs inside the class that encloses it.
            units.putIfAbsent(unit.classNames.get(0).split("\\$")[0], unit);
            if (hasAddressableRows(unit)) {
                addressed.add(unit);
                unit.wanted.forEach(each -> request.selectors(DiscoverySelectors.selectUniqueId(each.address)));
            } else {
                // By name, since Quarkus loads the classes with a loader of its own.
                unit.classes.forEach(type -> request.selectors(DiscoverySelectors.selectClass(type.getName())));
            }
        }
        LauncherFactory.create().execute(request.build(), this);
    }

    /** A filter cannot pick one row of a method, since the rows do not exist yet. */
    private boolean hasAddressableRows(Unit unit) {
        return tracker.scope == Tracker.Scope.TEST
                && unit.wanted.stream().anyMatch(each -> each.generated)
                && unit.wanted.stream().allMatch(each -> !each.address.isEmpty());
    }

    @SuppressWarnings("unchecked")
    private LauncherDiscoveryRequestBuilder configured() throws Exception {
        LauncherDiscoveryRequestBuilder request = LauncherDiscoveryRequestBuilder.request();
        Surefire surefire = new Surefire(job);
        if (!surefire.settings.isEmpty()) {
            Object provider = surefire.platformProvider();
            request.filters((Filter<?>[]) Mirror.call(provider, "getFilters"));
            request.configurationParameters((Map<String, String>) Mirror.call(provider, "getConfigurationParameters"));
        }
        narrow(request, "includeTags", TagFilter::includeTags);
        narrow(request, "excludeTags", TagFilter::excludeTags);
        narrow(request, "includeEngines", EngineFilter::includeEngines);
        narrow(request, "excludeEngines", EngineFilter::excludeEngines);
        return request;
    }

    private void narrow(LauncherDiscoveryRequestBuilder request, String option, Function<List<String>, Filter<?>> by) {
        if (job.has(option)) {
            request.filters(by.apply(job.list(option)));
        }
    }

    private FilterResult filter(TestDescriptor descriptor) {
        PlatformNode node = nodeOf(descriptor);
        boolean generates = !descriptor.isTest() || descriptor.mayRegisterTests();
        boolean chosen = node.isClassOrEngine() || !descriptor.getChildren().isEmpty() || addressed.contains(node.unit);
        return FilterResult.includedIf(chosen || tracker.admits(node.test(), generates));
    }

    private PlatformNode nodeOf(TestDescriptor descriptor) {
        PlatformNode parent = descriptor.getParent().map(this::nodeOf).orElse(null);
        return new PlatformNode(TestIdentifier.from(descriptor), parent, units, first, false);
    }

    private void add(TestIdentifier identifier, boolean generated) {
        PlatformNode parent = plan.getParent(identifier).map(nodes::get).orElse(null);
        PlatformNode node = new PlatformNode(identifier, parent, units, first, generated);
        nodes.put(identifier, node);
        if (node.isOutermost()) {
            unfinished.merge(node.unit, 1, Integer::sum);
        }
        plan.getChildren(identifier).forEach(child -> add(child, generated));
    }

    /** JUnit would only log what a listener throws, and a result would be missing from a class that looks whole. */
    private void guarded(Runnable action) {
        try {
            action.run();
        } catch (RuntimeException | Error failure) {
            tracker.fault(null, failure);
        }
    }

    @Override
    public void testPlanExecutionStarted(TestPlan started) {
        plan = started;
        guarded(() -> plan.getRoots().forEach(root -> add(root, false)));
    }

    @Override
    public void dynamicTestRegistered(TestIdentifier identifier) {
        guarded(() -> add(identifier, true));
    }

    @Override
    public void executionStarted(TestIdentifier identifier) {
        guarded(() -> {
            PlatformNode node = nodes.get(identifier);
            if (identifier.isTest() && !identifier.isContainer()) {
                tracker.start(node.test());
            } else if (node.unit != null) {
                node.test().began = System.nanoTime();
                tracker.open(node.unit);
            }
        });
    }

    @Override
    public void executionSkipped(TestIdentifier identifier, String reason) {
        guarded(() -> {
            skip(identifier, reason);
            leave(nodes.get(identifier));
        });
    }

    @Override
    public void executionFinished(TestIdentifier identifier, TestExecutionResult result) {
        guarded(() -> {
            PlatformNode node = nodes.get(identifier);
            Throwable cause = result.getThrowable().orElse(null);
            if (result.getStatus() == TestExecutionResult.Status.ABORTED) {
                skip(identifier, cause == null ? null : cause.getMessage());
            } else if (result.getStatus() == TestExecutionResult.Status.SUCCESSFUL) {
                // A Spock feature with rows is a test too, but its rows speak for it.
                if (identifier.isTest() && plan.getChildren(identifier).isEmpty()) {
                    tracker.pass(node.test());
                }
            } else if (identifier.isTest()) {
                tracker.fail(node.test(), cause, false);
            } else {
                tracker.fault(node.unit, cause);
            }
            leave(node);
        });
    }

    /** Skips whichever tests in a node have not ended. */
    private void skip(TestIdentifier identifier, String reason) {
        PlatformNode node = nodes.get(identifier);
        List<TestIdentifier> children = new ArrayList<>(plan.getChildren(identifier));
        children.forEach(child -> skip(child, reason));
        if (children.isEmpty() && (identifier.isTest() || !node.isClassOrEngine()) && node.test().result == null) {
            tracker.skip(node.test(), reason);
        }
    }

    private void leave(PlatformNode node) {
        if (node.isOutermost() && unfinished.merge(node.unit, -1, Integer::sum) == 0) {
            tracker.close(node.unit);
        }
    }
}
