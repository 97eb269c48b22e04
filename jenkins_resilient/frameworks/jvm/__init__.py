"""What Maven and Gradle share: a build that waits at each stage, and the JVMs in which its tests run."""
