package jenkinsresilient;

import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.junit.experimental.categories.Categories;
import org.junit.runner.Description;
import org.junit.runner.Request;
import org.junit.runner.Result;
import org.junit.runner.manipulation.Filter;
import org.junit.runner.manipulation.NoTestsRemainException;
import org.junit.runner.notification.Failure;
import org.junit.runner.notification.RunListener;
import org.junit.runner.notification.RunNotifier;

/** JUnit 4, where the project does not use the JUnit Platform. */
final class JUnit4Driver extends RunListener implements Driver {
    private final Job job;
    private final Tracker tracker;
    private final Surefire surefire;
    private final Map<Description, Running> running = new ConcurrentHashMap<>();
    private volatile Unit unit;

    /** JUnit says what went wrong with a test, perhaps several times, before it says that the test has ended. */
    private static final class Running {
        Test test;
        Throwable failure;
        Failure assumption;
    }

    JUnit4Driver(Job job, Tracker tracker) {
        this.job = job;
        this.tracker = tracker;
        surefire = new Surefire(job);
    }

    @Override
    public boolean takes(Class<?> type) {
        // Gradle does not look for suite methods.
        boolean isSuite = !surefire.settings.isEmpty()
                && Arrays.stream(type.getMethods())
                        .anyMatch(method -> method.getName().equals("suite") && method.getParameterCount() == 0);
        return (!Modifier.isAbstract(type.getModifiers()) || Unit.runsNestedClasses(type))
                && (isSuite
                        || junit.framework.Test.class.isAssignableFrom(type)
                        || Unit.isMarked(type, "org\\.junit\\.(Test|runner\\.RunWith)"));
    }

    @Override
    public void run(List<Unit> units) throws Exception {
        RunNotifier notifier = new RunNotifier();
        Result result = new Result();
        notifier.addListener(result.createListener());
        notifier.addListener(this);
        for (String name : job.list("runListeners")) {
            notifier.addListener((RunListener) Class.forName(name).getConstructor().newInstance());
        }
        List<Filter> filters = filters();
        notifier.fireTestRunStarted(Description.createSuiteDescription("tests"));
        for (Unit each : units) {
            unit = each;
            tracker.open(each);
            each.classes.stream().filter(this::takes).forEach(type -> run(type, filters, notifier));
            tracker.close(each);
        }
        notifier.fireTestRunFinished(result);
    }

    private void run(Class<?> type, List<Filter> filters, RunNotifier notifier) {
        try {
            org.junit.runner.Runner runner = Request.aClass(type).getRunner();
            for (Filter filter : filters) {
                // Some runners do not survive even a filter that removes nothing.
                if (!admitsAll(filter, runner.getDescription())) {
                    filter.apply(runner);
                }
            }
            runner.run(notifier);
        } catch (NoTestsRemainException noneChosen) {
            return;
        } catch (RuntimeException | LinkageError failure) {
            tracker.fault(unit, failure);
        }
    }

    private static boolean admitsAll(Filter filter, Description description) {
        return filter.shouldRun(description)
                && description.getChildren().stream().allMatch(child -> admitsAll(filter, child));
    }

    private List<Filter> filters() throws Exception {
        List<Filter> filters = new ArrayList<>();
        Filter groups = (Filter) surefire.categoryFilter();
        if (groups != null) {
            filters.add(groups);
        }
        if (job.has("includeCategories") || job.has("excludeCategories")) {
            filters.add(Categories.CategoryFilter.categoryFilter(
                    true, classes("includeCategories"), true, classes("excludeCategories")));
        }
        filters.add(new Filter() {
            @Override
            public boolean shouldRun(Description description) {
                if (description.isSuite()) {
                    return description.getChildren().stream().anyMatch(this::shouldRun);
                }
                Test test = test(description);
                return description.getMethodName() == null
                        || tracker.admits(test, false) && surefire.selects(test.owner, description.getMethodName());
            }

            @Override
            public String describe() {
                return "the tests of this job";
            }
        });
        return filters;
    }

    private Set<Class<?>> classes(String option) throws ClassNotFoundException {
        Set<Class<?>> classes = new HashSet<>();
        for (String name : job.list(option)) {
            classes.add(Class.forName(name));
        }
        return classes;
    }

    /** A class that is skipped whole stands as one test, under its simple name. */
    private Test test(Description description) {
        String owner = description.getClassName();
        String name = description.getMethodName();
        name = name == null ? owner.substring(owner.lastIndexOf('.') + 1) : name;
        String function = name.split("[\\[(]", 2)[0];
        return new Test(unit, owner, function, name, name, function, Test.unnumbered(name));
    }

    @Override
    public void testStarted(Description description) {
        Running started = new Running();
        started.test = test(description);
        running.put(description, started);
        tracker.start(started.test);
    }

    @Override
    public void testFailure(Failure failure) {
        Running started = running.get(failure.getDescription());
        if (started == null) {
            tracker.fault(unit, failure.getException());
        } else if (started.failure == null) {
            started.failure = failure.getException();
        } else if (started.failure != failure.getException()) {
            started.failure.addSuppressed(failure.getException());
        }
    }

    @Override
    public void testAssumptionFailure(Failure failure) {
        Running started = running.get(failure.getDescription());
        if (started == null) {
            skip(failure.getDescription(), failure.getMessage());
        } else {
            started.assumption = failure;
        }
    }

    @Override
    public void testIgnored(Description description) {
        org.junit.Ignore ignore = description.getAnnotation(org.junit.Ignore.class);
        Running started = running.remove(description);
        String reason = ignore == null ? null : ignore.value();
        if (started == null) {
            skip(description, reason);
        } else {
            tracker.skip(started.test, reason);
        }
    }

    private void skip(Description description, String reason) {
        description.getChildren().forEach(child -> skip(child, reason));
        if (description.isTest()) {
            tracker.skip(test(description), reason);
        }
    }

    @Override
    public void testFinished(Description description) {
        Running ended = running.remove(description);
        if (ended == null) {
            return;
        }
        if (ended.failure != null) {
            tracker.fail(ended.test, ended.failure, false);
        } else if (ended.assumption != null) {
            tracker.skip(ended.test, ended.assumption.getMessage());
        } else {
            tracker.pass(ended.test);
        }
    }
}
