// Runs pipelines under the CPS transformer of Jenkins. It knows no steps: each one is handed to Python as a line of
// JSON. Before that the whole program is serialised and read back, as if Jenkins had been restarted.
// Python also hears of each safepoint, and decides which branch goes on.

import com.cloudbees.groovy.cps.*
import com.cloudbees.groovy.cps.impl.*
import com.cloudbees.groovy.cps.sandbox.*
import groovy.json.JsonOutput
import groovy.json.JsonSlurperClassic
import groovy.transform.CompileStatic
import groovy.transform.InheritConstructors
import org.codehaus.groovy.control.CompilerConfiguration
import org.codehaus.groovy.control.customizers.ImportCustomizer
import org.codehaus.groovy.runtime.InvokerHelper

@InheritConstructors class SynchronousResumeNotSupportedException extends Exception {}
@InheritConstructors class AgentOfflineException extends IOException {}
@InheritConstructors class FlowInterruptedException extends InterruptedException {}

/** What the running script can see of its build. Python sends it when a script or a closure starts. */
class Seen {
    static Map now
    static Map<Integer, Map> of = [:]
    static Map program
    static Map<String, Class> library = [:]
    static Set<String> calls = new TreeSet<>()
    static List<String> mismatches = []
}

class Environment implements Serializable {
    def getProperty(String name) { Seen.program.env[name] ?: Seen.now.env[name] }
    void setProperty(String name, value) { Seen.program.env[name] = value.toString() }
}

class Build implements Serializable {
    int number
    String getDescription() { Seen.program.description }
    void setDescription(String text) { Seen.program.description = text }
    List getBuildCauses() { Seen.now.causes }
    Build getNextBuild() { among(Seen.now.builds.findAll { it.number > number }.take(1)) }
    Build getPreviousBuild() { among(Seen.now.builds.findAll { it.number < number }) }
    Build getPreviousCompletedBuild() { among(Seen.now.builds.findAll { it.number < number && !it.running }) }
    Map getBuildVariables() { new HashMap(Seen.now.builds.find { it.number == number }.variables) }

    private static Build among(List builds) { builds ? new Build(number: builds.last().number) : null }
}

/** The transformer puts a call of this at the start of each method, each closure and each round of a loop. */
class Safepoint {
    static void safepoint() { Continuable.suspend('safepoint', [safepoint: true]) }
}

abstract class PipelineScript extends SerializableScript {
    def invokeMethod(String name, args) {
        Seen.library[name] ? InvokerHelper.invokeMethod(getProperty(name), 'call', args)
                           : Continuable.suspend(name, [step: name, args: args as List])
    }

    def getProperty(String name) {
        if (Seen.library[name]) {
            // Jenkins makes an instance for each calling script, so no state may be kept in one.
            return Seen.library[name].newInstance()
        }
        def given = [env: new Environment(), currentBuild: new Build(number: Seen.now.number), scm: 'scm']
        return given[name] ?: super.getProperty(name)
    }

    void setProperty(String name, value) {
        assert metaClass.hasProperty(this, name), "'$name' would be shared by all branches"
        metaClass.setProperty(this, name, value)
    }
}

/** Notes each call that the sandbox would have to allow, as "receiver method arguments". */
@CompileStatic
class Watcher extends DefaultInvoker {
    Invoker contextualize(CallSiteBlock site) { site.tags.contains(Untrusted.INSTANCE) ? this : Invoker.INSTANCE }

    private static void note(Object receiver, String name, Object[] args) {
        if (receiver instanceof Range && args.any { it instanceof Closure }) {
            // Jenkins may save the program at the closure's safepoint. Doing so at each one would be too slow here.
            throw new NotSerializableException(receiver.getClass().name)
        }
        boolean own = receiver instanceof Script || receiver instanceof Closure || receiver instanceof Environment
        if (!own && !Safepoint.is(receiver)) {
            String type = receiver instanceof Class ? 'static:' + ((Class) receiver).name : receiver?.getClass()?.name
            Seen.calls.add(([type, name] + args.collect { it?.getClass()?.name }).join(' '))
        }
    }

    def methodCall(receiver, String name, Object[] args) {
        note(receiver, name, args)
        super.methodCall(receiver, name, args)
    }

    def constructorCall(Class type, Object[] args) {
        note(type, 'new', args)
        super.constructorCall(type, args)
    }

    def getProperty(receiver, String name) {
        if (!(receiver instanceof Map)) {
            note(receiver, '.' + name, new Object[0])
        }
        super.getProperty(receiver, name)
    }

    def getArray(receiver, index) {
        note(receiver, 'getAt', [index] as Object[])
        super.getArray(receiver, index)
    }

    void setArray(receiver, index, value) {
        note(receiver, 'putAt', [index, value] as Object[])
        super.setArray(receiver, index, value)
    }
}

class Transformer extends CpsTransformer {
    protected Class getTrustTag() { Untrusted }
}

/** Compiled code never changes, so it is passed by number; that makes a restart ten times as quick. */
@CompileStatic
class Restart {
    static List<Object> code = []

    static class Reference implements Serializable {
        int index
    }

    static class Saving extends ObjectOutputStream {
        Saving(OutputStream to) { super(to); enableReplaceObject(true) }

        protected Object replaceObject(Object value) {
            if (!(value instanceof Block || value instanceof CpsFunction)) {
                return value
            }
            Restart.code.add(value)
            return new Reference(index: Restart.code.size() - 1)
        }
    }

    static class Loading extends ObjectInputStreamWithLoader {
        Loading(InputStream from, ClassLoader loader) { super(from, loader); enableResolveObject(true) }

        protected Object resolveObject(Object value) {
            value instanceof Reference ? Restart.code.get(((Reference) value).index) : value
        }
    }

    static Map of(Map program, ClassLoader loader) {
        code.clear()
        def bytes = new ByteArrayOutputStream()
        def saving = new Saving(bytes)
        saving.writeObject(program)
        saving.close()
        return (Map) new Loading(new ByteArrayInputStream(bytes.toByteArray()), loader).readObject()
    }
}

class Machine {
    GroovyClassLoader loader
    Map<String, Class> exceptions = [
        AgentOfflineException, FlowInterruptedException, NoSuchMethodError, SynchronousResumeNotSupportedException,
    ].collectEntries { [it.simpleName, it] }
    int count

    Machine(File vars) {
        def configuration = new CompilerConfiguration(scriptBaseClass: PipelineScript.name)
        def transformer = new Transformer()
        transformer.setConfiguration(new TransformerConfiguration().withSafepoint(Safepoint, 'safepoint'))
        configuration.addCompilationCustomizers(new ImportCustomizer().addImports(NonCPS.name), transformer)
        loader = new GroovyClassLoader(Machine.classLoader, configuration)
        ['EnvVars', 'LauncherDecorator'].each { loader.parseClass("package hudson; interface $it {}") }
        exceptions.AbortException = loader.parseClass(
            'package hudson; class AbortException extends IOException { AbortException(String text) { super(text) } }')
        vars.eachFileMatch(~/.*\.groovy/) { Seen.library[it.name - '.groovy'] = loader.parseClass(it) }
        CpsCallableInvocation.registerMismatchHandler { _a, expected, _b, actual ->
            Seen.mismatches << "$expected ran $actual".toString()
        }
    }

    def plain(value) {
        if (value instanceof Closure) {
            Seen.program.closures[++count] = value
            return [closure: count]
        }
        value instanceof Map ? value.collectEntries { key, each -> [key.toString(), plain(each)] }
            : value instanceof List ? value.collect { plain(it) }
            : value instanceof Class ? value.name : value instanceof CharSequence ? value.toString() : value
    }

    Continuable begin(Map command) {
        if (command.script != null) {
            Seen.program = [fibres: [:], runnable: [] as Set, closures: [:], env: command.variables, description: null]
            Seen.of.keySet().retainAll([count])
            Seen.calls.clear()
            Seen.mismatches.clear()
            Script script = loader.parseClass(command.script, "Pipeline${++count}.groovy").newInstance()
            return new Continuable(script, Envs.empty(new Watcher()))
        }
        try {
            Seen.program.closures[command.closure].call()
        } catch (CpsCallableInvocation call) {
            return new Continuable(call.invoke(Envs.empty(new Watcher()), null, Continuation.HALT))
        }
    }

    /** Starts a script or a closure, or resumes one, and runs it to its next step, its next safepoint or its end. */
    Map obey(Map command) {
        Seen.now = command.env ? command : Seen.of[command.fibre]
        int id = command.fibre ?: ++count
        Seen.of[id] = Seen.now
        Continuable fibre = command.fibre ? Seen.program.fibres.remove(id) : begin(command)
        Seen.program.runnable.remove(id)
        def thrown = command.type ? (exceptions[command.type] ?: RuntimeException).newInstance(command.message) : null
        Outcome outcome = fibre.run0(new Outcome(command.value, thrown), Continuable.categories)
        def reply = [description: Seen.program.description, variables: Seen.program.env, mismatches: Seen.mismatches]
        if (outcome.abnormal) {
            def failure = outcome.abnormal, type = failure.class.simpleName
            String message = exceptions[type] ? failure.message : "$failure ${failure.stackTrace.take(8)}"
            return reply + [type: type, message: message]
        } else if (!fibre.resumable) {
            return reply + [value: plain(outcome.normal)]
        }
        reply += plain(outcome.normal) + [fibre: id]
        Seen.program.fibres[id] = fibre
        if (reply.safepoint) {
            Seen.program.runnable.add(id)
        } else if (!Seen.program.runnable) {
            // Like Jenkins, which saves once every branch waits for a step.
            Seen.program = Restart.of(Seen.program, loader)
        }
        return reply
    }
}

def machine = new Machine(new File(args[0]))
def commands = new BufferedReader(new InputStreamReader(System.in, 'UTF-8'))
for (String line = commands.readLine(); line; line = commands.readLine()) {
    def reply
    try {
        def command = new JsonSlurperClassic().parseText(line)
        reply = command.calls ? [calls: Seen.calls as List] : machine.obey(command)
    } catch (Throwable fault) {
        reply = [fault: "$fault ${fault.stackTrace.take(12)}".toString()]
    }
    println JsonOutput.toJson(reply)
}
