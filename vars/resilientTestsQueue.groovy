// A part of resilientTests: the tasks of one call (the plan, the shards, the merge), of which any agent takes any. So
// no agent ever waits for one that has no executor yet, and the task of a lost agent just goes back into the queue.
//
// Jenkins may switch to another branch at each step, and wherever a method, a closure or a round of a loop begins. So
// only this file changes the queue, and none of those stands between a look at it and the change that follows.

def create(String first) {
    return [todo: [first], doing: [], tries: [:], delivered: [], serving: 0, finished: false]
}

def isPlanned(Map queue) {
    return queue.delivered.contains('plan')
}

// A task, 'wait' or 'leave'. The caller's agent stays to the end, since it may be the only one left for a task that
// comes back.
def offer(Map queue, boolean callers, boolean mayPlan) {
    def planned = queue.delivered.contains('plan')
    if (queue.finished) {
        return 'leave'
    } else if (queue.todo && (planned || mayPlan) && !queue.doing.contains('report')) {
        return queue.todo[0]
    }
    return queue.todo || (queue.doing && (callers || !planned)) ? 'wait' : 'leave'
}

// For an agent that has just arrived. The agent that ends the last shard goes on to the merge itself.
def needsAnother(Map queue) {
    def task = offer(queue, false, true)
    return task != 'leave' && (task != 'merge' || !queue.serving)
}

def take(Map queue, boolean callers, boolean mayPlan) {
    def task = offer(queue, callers, mayPlan)
    if (task == 'leave') {
        // At once, or an agent that is interrupted now would leave the report to this one.
        queue.serving -= 1
    } else if (task != 'wait') {
        queue.doing.add(queue.todo.remove(0))
        queue.tries[task] = (queue.tries[task] ?: 0) + 1
    }
    return task
}

def mayRepeat(Map queue, String task) {
    return (queue.tries[task] ?: 3) < 3
}

def settle(Map queue, String task, boolean done) {
    def again = !done && mayRepeat(queue, task)
    queue.doing.remove(task)
    if (again) {
        queue.todo.add(0, task)
    } else if (!done && !task.startsWith('shard')) {
        queue.finished = true
    } else if (!queue.todo && !queue.doing) {
        queue.todo.add('merge')
    }
}

// Notes that a task's files are stashed, along with the tasks that can now begin.
def deliver(Map queue, String task, List following) {
    queue.delivered = (queue.delivered - [task]) + [task]
    queue.todo.addAll(following)
}

def finish(Map queue) {
    queue.finished = true
}

// Only once no agent is left.
def giveUp(Map queue) {
    queue.putAll([todo: ['report'], doing: []])
}

def join(Map queue) {
    queue.serving += 1
}

// For an agent that an exception drives out. The last to be interrupted gets the task 'report'; says whether it did.
def dropOut(Map queue, boolean interrupted) {
    queue.serving -= 1
    def reports = interrupted && !queue.serving && !queue.finished && queue.delivered.contains('plan') &&
        !queue.doing.contains('report')
    if (reports) {
        queue.doing.add('report')
    }
    return reports
}

def reported(Map queue) {
    queue.doing.remove('report')
}
