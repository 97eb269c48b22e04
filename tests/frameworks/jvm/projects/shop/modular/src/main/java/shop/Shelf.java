package shop;

class Shelf {}
