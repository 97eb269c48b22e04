<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>depot</groupId>
  <artifactId>depot</artifactId>
  <version>1-SNAPSHOT</version>
  <packaging>pom</packaging>
  <modules>
    <module>north</module>
    <module>south</module>
  </modules>
  <properties>
    <maven.compiler.release>11</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>
  <dependencies>
    <dependency>
      <groupId>junit</groupId><artifactId>junit</artifactId><version>4.13.2</version>
      <scope>test</scope>
    </dependency>
  </dependencies>
  <build>
    <testSourceDirectory>../tests</testSourceDirectory>
    <pluginManagement>
      <plugins>
        <plugin><artifactId>maven-resources-plugin</artifactId><version>3.3.1</version></plugin>
        <plugin><artifactId>maven-compiler-plugin</artifactId><version>3.14.0</version></plugin>
        <plugin><artifactId>maven-jar-plugin</artifactId><version>3.4.2</version></plugin>
        <plugin><artifactId>maven-surefire-plugin</artifactId><version>3.5.4</version></plugin>
        <plugin>
          <artifactId>maven-failsafe-plugin</artifactId><version>3.5.4</version>
          <configuration>
            <systemPropertyVariables><port>${port}</port></systemPropertyVariables>
          </configuration>
          <executions><execution><goals><goal>integration-test</goal><goal>verify</goal></goals></execution></executions>
        </plugin>
        <plugin>
          <groupId>org.codehaus.mojo</groupId><artifactId>build-helper-maven-plugin</artifactId><version>3.6.0</version>
          <executions>
            <execution>
              <phase>pre-integration-test</phase><goals><goal>reserve-network-port</goal></goals>
              <configuration><portNames><portName>port</portName></portNames></configuration>
            </execution>
          </executions>
        </plugin>
        <plugin>
          <artifactId>maven-antrun-plugin</artifactId><version>3.2.0</version>
          <executions>
            <execution>
              <id>start</id><phase>pre-integration-test</phase><goals><goal>run</goal></goals>
              <configuration>
                <target>
                  <fail message="the place is taken"><condition><available file="../service"/></condition></fail>
                  <echo file="../service" message="${port}"/>
                  <fail message="${project.artifactId} cannot start twice">
                    <condition><and><isset property="once"/><available file="started"/></and></condition>
                  </fail>
                  <touch file="started"/>
                  <echo file="../log" append="true" message="+${project.artifactId} "/>
                </target>
              </configuration>
            </execution>
            <execution>
              <id>stop</id><phase>post-integration-test</phase><goals><goal>run</goal></goals>
              <configuration>
                <target>
                  <delete file="../service"/>
                  <echo file="../log" append="true" message="-${project.artifactId} "/>
                </target>
              </configuration>
            </execution>
          </executions>
        </plugin>
      </plugins>
    </pluginManagement>
  </build>
</project>
