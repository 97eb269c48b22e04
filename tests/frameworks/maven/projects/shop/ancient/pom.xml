<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent><groupId>shop</groupId><artifactId>shop</artifactId><version>1-SNAPSHOT</version></parent>
  <artifactId>ancient</artifactId>
  <properties><surefire.version>2.12.4</surefire.version></properties>
  <dependencies>
    <dependency><groupId>shop</groupId><artifactId>core</artifactId></dependency>
    <dependency>
      <groupId>junit</groupId><artifactId>junit</artifactId><version>4.13.2</version>
      <scope>test</scope>
    </dependency>
  </dependencies>
  <build>
    <plugins>
      <plugin>
        <artifactId>maven-failsafe-plugin</artifactId>
        <executions><execution><goals><goal>integration-test</goal></goals></execution></executions>
      </plugin>
      <plugin>
        <artifactId>maven-antrun-plugin</artifactId><version>3.2.0</version>
        <executions>
          <execution>
            <id>start</id><phase>pre-integration-test</phase><goals><goal>run</goal></goals>
            <configuration><target><touch file="target/up"/></target></configuration>
          </execution>
          <execution>
            <id>stop</id><phase>post-integration-test</phase><goals><goal>run</goal></goals>
            <configuration><target><move file="target/up" tofile="target/down"/></target></configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
