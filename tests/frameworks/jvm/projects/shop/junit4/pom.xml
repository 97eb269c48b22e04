<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent><groupId>shop</groupId><artifactId>shop</artifactId><version>1-SNAPSHOT</version></parent>
  <artifactId>junit4</artifactId>
  <properties><surefire.version>2.22.2</surefire.version></properties>
  <dependencies>
    <dependency><groupId>shop</groupId><artifactId>core</artifactId></dependency>
    <dependency>
      <groupId>junit</groupId><artifactId>junit</artifactId><version>4.13.2</version>
      <scope>test</scope>
    </dependency>
  </dependencies>
</project>
