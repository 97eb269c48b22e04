package broken

var Total int = "none"
