Feature: Members
  Scenario: checks out
    When a member pays
