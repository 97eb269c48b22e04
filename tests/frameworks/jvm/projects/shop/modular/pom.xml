<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent><groupId>shop</groupId><artifactId>shop</artifactId><version>1-SNAPSHOT</version></parent>
  <artifactId>modular</artifactId>
  <properties><surefire.version>3.6.1</surefire.version></properties>
  <dependencies>
    <dependency><groupId>shop</groupId><artifactId>core</artifactId></dependency>
    <dependency>
      <groupId>org.junit.jupiter</groupId><artifactId>junit-jupiter</artifactId><version>6.1.3</version>
      <scope>test</scope>
    </dependency>
  </dependencies>
</project>
