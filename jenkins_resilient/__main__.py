from jenkins_resilient.cli import main

main()
