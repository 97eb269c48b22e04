"""The scheduler's simulation at full length. The tests run the start of it."""

from scipy.stats import binomtest

from jenkins_resilient import success_probability
from tests.policy.oracle import chaotic_run, green_count

RUNS = 100_000


def main():
    green = sum(chaotic_run(seed).record.green for seed in range(RUNS))
    print(f"{RUNS:,} runs under random faults broke no promise; {green:,} were green")
    for n, pf, k, runs in [(10, 0.3, 3, RUNS), (100, 0.03, 2, RUNS // 10), (500, 0.01, 2, RUNS // 50)]:
        count = green_count(runs, n, pf, k)
        low, high = binomtest(count, runs).proportion_ci(0.95)
        model = success_probability(n, pf, k)
        print(f"n={n} pf={pf} k={k}: {count / runs:.2%} of {runs:,} green ({low:.2%} to {high:.2%}); model {model:.2%}")


if __name__ == "__main__":
    main()
