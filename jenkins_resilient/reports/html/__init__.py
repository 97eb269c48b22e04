"""report.html and its stylesheet. Jenkins serves artifacts under a policy that forbids scripts and inline styles."""
