Feature: Guests
  Scenario: checks out
    When a guest pays
