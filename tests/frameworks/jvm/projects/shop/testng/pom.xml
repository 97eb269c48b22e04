<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent><groupId>shop</groupId><artifactId>shop</artifactId><version>1-SNAPSHOT</version></parent>
  <artifactId>testng</artifactId>
  <dependencies>
    <dependency><groupId>shop</groupId><artifactId>core</artifactId></dependency>
    <dependency>
      <groupId>org.testng</groupId><artifactId>testng</artifactId><version>7.11.0</version>
      <scope>test</scope>
    </dependency>
  </dependencies>
</project>
