<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent><groupId>depot</groupId><artifactId>depot</artifactId><version>1-SNAPSHOT</version></parent>
  <artifactId>north</artifactId>
  <build>
    <plugins>
      <plugin><groupId>org.codehaus.mojo</groupId><artifactId>build-helper-maven-plugin</artifactId></plugin>
      <plugin><artifactId>maven-antrun-plugin</artifactId></plugin>
      <plugin><artifactId>maven-failsafe-plugin</artifactId></plugin>
    </plugins>
  </build>
</project>
