"""Everything that speaks to a Jenkins server or runs in its worker job. `connection` alone imports python-jenkins."""
