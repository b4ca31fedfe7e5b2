<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>qferry</groupId>
    <artifactId>clients</artifactId>
    <version>0</version>
  </parent>
  <artifactId>sdk</artifactId>

  <properties>
    <sdk.version>2.59.7</sdk.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>software.amazon.awssdk</groupId>
      <artifactId>sqs</artifactId>
      <version>${sdk.version}</version>
    </dependency>
    <dependency>
      <groupId>software.amazon.awssdk</groupId>
      <artifactId>cloudwatch</artifactId>
      <version>${sdk.version}</version>
    </dependency>
  </dependencies>
</project>
