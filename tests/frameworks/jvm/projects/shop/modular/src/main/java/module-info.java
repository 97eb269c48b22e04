module shop.modular {
    requires shop.core;
}
