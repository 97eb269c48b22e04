// A part of resilientTests: checks its arguments, and turns them into jr's. It calls no step but `error`.

def allRules() {
    def text = { value -> value instanceof CharSequence && value.length() > 0 }
    def texts = { value -> value instanceof List && value.every { it instanceof CharSequence } }
    def like = { String pattern -> return { value -> text(value) && value.toString().matches(pattern) } }
    def oneOf = { List words -> ['one of ' + words.join(', '), like(words.join('|'))] }
    def upTo = { int most -> ['a whole number from 1 to ' + most, { it instanceof Integer && it >= 1 && it <= most }] }
    def plain = ['text', text]
    def flag = ['true or false', { it instanceof Boolean }]
    def probability = { it instanceof Number ? it > 0 && it < 1 : like('[0-9.]+%?').call(it) }
    def time = { like('(?=.*[1-9])[0-9]{1,9}(\\.[0-9]+)? *(s|min|h|)').call(it.toString()) }
    // cmd.exe would read what follows a quotation mark in a variable as a command.
    def quotable = ['text without a quotation mark or a line break', like('[^"\\r\\n]+')]
    return [
        paths: ['a path or a list of paths', { text(it) || texts(it) }],
        args: ["a list of strings, as in ['-k', 'login']", texts],
        agents: upTo(1000), attempts: upTo(100),
        jobs: ["'auto' or " + upTo(1000)[0], { it == 'auto' || upTo(1000)[1].call(it) }],
        label: ['text', { it instanceof CharSequence }],
        setup: ['a command or a closure', { text(it) || it instanceof Closure }],
        checkout: ['true, false or a closure', { it instanceof Boolean || it instanceof Closure }],
        history: ['false or a path', { it == false || text(it) }],
        name: ['up to 40 letters, digits, - and _', like('[\\w-]{1,40}')],
        within: ["a time, as in '90 s', '5 min' or '1.5 h'", time],
        timeout: ['a number of seconds', { it instanceof Number ? it > 0 : like('(?=.*[1-9])[0-9]+\\.[0-9]+').call(it) }],
        target: ["a probability, as in 0.999 or '99.9%'", probability],
        tier: oneOf(['auto', 'daily', 'nightly']),
        isolation: oneOf(['auto', 'test', 'file', 'worker']),
        python: quotable, install: quotable,
        why: ["a test's id, or a part of one", like('[^-](?s:.*)')],
        dir: plain, framework: plain, command: plain, listCommand: plain,
        credentialsId: plain, fallbackJob: plain, workerJob: plain,
        sharedEnvironment: flag, unstableOnFlaky: flag, failOnFlaky: flag, stopOnFailure: flag, vet: flag,
    ]
}

// A build parameter is always text, and empty if it was left blank.
def unwrapped(String name, value) {
    if (!(value instanceof CharSequence)) {
        return value
    }
    def text = value.toString()
    if (!['agents', 'jobs', 'attempts', 'timeout', 'target', 'within'].contains(name)) {
        return text
    }
    text = text.trim()
    return name != 'target' && text.matches('[0-9]{1,9}') ? Integer.parseInt(text) : text ?: null
}

// An argument that is null counts as not given.
def checked(given) {
    if (!(given instanceof Map)) {
        error "resilientTests takes named arguments, as in: resilientTests(paths: ['tests'])"
    }
    def rules = allRules()
    def options = [agents: 1]
    def complaints = []
    ([credentialsId: env.JR_CREDENTIALS_ID ?: null, install: env.JR_INSTALL ?: null] + given).each { key, raw ->
        def name = key.toString()
        def value = unwrapped(name, raw)
        if (!rules[name]) {
            def close = rules.keySet().findAll { it.toLowerCase().take(3) == name.toLowerCase().take(3) }
            def advice = close ? "did you mean ${close.join(' or ')}?" : 'use ' + rules.keySet().join(', ')
            complaints.add("unknown argument '${name}' (${advice})")
        } else if (value != null && !rules[name][1].call(value)) {
            complaints.add("'${name}' must be ${rules[name][0]}")
        } else if (value != null) {
            options[name] = value
        }
    }
    if (options.workerJob && options.agents > 1) {
        complaints.add("'workerJob' and 'agents' exclude each other ('jobs' is the number of worker builds at once)")
    }
    if (options.workerJob && (options.why || options.jobs == 'auto')) {
        complaints.add("'workerJob' goes with neither 'why' nor jobs: 'auto', which need the tests on the step's agent")
    }
    if (options.within && !given.containsKey('agents')) {
        complaints.add("'within' needs 'agents', the most that it may take")
    }
    if (options.attempts && options.target) {
        complaints.add("'attempts' and 'target' exclude each other")
    }
    if (complaints) {
        error 'resilientTests: ' + complaints.join('; ')
    }
    if (options.tier == 'auto') {
        options.tier = currentBuild.getBuildCauses().toString().contains('TimerTriggerCause') ? 'nightly' : 'daily'
    }
    // A diagnosis has one agent, so that a call's other arguments can be given to it as they are.
    return options.why ? options + [agents: 1] : options
}

// What `jr run`, `jr plan` and `jr jenkins run` have in common. It ends their command lines.
def selection(Map options, String history) {
    def flags = { Boolean on, String name -> on == null ? [] : [(on ? '--' : '--no-') + name] }
    return flags(options.failOnFlaky, 'fail-on-flaky') + flags(options.vet, 'vet') +
        suite(options, history, ['attempts', 'target', 'timeout', 'isolation', 'tier'], [])
}

// The options in `also` and those that say which suite is meant, followed by `words`, the paths and the arguments.
def suite(Map options, String history, List also, List words) {
    def names = also + ['python', 'framework', 'command', 'listCommand']
    def flags = names.findAll { options[it] }.collect { "--${it.replace('Command', '-command')}=${options[it]}" }
    def paths = options.paths instanceof List ? options.paths : options.paths ? [options.paths] : []
    return flags + ['--history=' + history] + words + paths.collect { it.toString().replaceFirst('^-', './-') } +
        ['--'] + (options.args ?: [])
}

// Whether an agent with these labels fits a label expression. Jenkins has no step that would say.
def fits(String expression, String labels) {
    def has = { String label -> (' ' + labels + ' ').contains(' ' + label.replace('"', '') + ' ') }
    def signs = ['&&': '&', '||': '|', '->': '>', '<->': '=', '!': '!', '(': '(', ')': ')']
    def word = '"[^"]*"|<?->|&&|\\|\\||[!()]|(?:(?!->)[^\\s&|!()<"])+'
    def words = (expression ?: '').trim().replaceAll('\\s*(' + word + ')', '$1\n').tokenize('\n')
    def text = '(' + words.collect { signs[it] ?: has(it) ? '1' : '0' }.join('') + ')'
    for (def inner = text.find('\\([^()]*\\)'); inner; inner = text.find('\\([^()]*\\)')) {
        text = text.replace(inner, holds(inner.replace('!!', '').replace('!1', '0').replace('!0', '1')) ? '1' : '0')
    }
    return text == '1'
}

def holds(String flat) {
    def sides = flat.tokenize(flat.contains('=') ? '=' : '>')
    if (sides.size() == 2) {
        return flat.contains('=') ? holds(sides[0]) == holds(sides[1]) : !holds(sides[0]) || holds(sides[1])
    }
    return flat.tokenize('|').any { !it.contains('0') }
}
