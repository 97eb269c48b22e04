package shop

import shop.core.Script

class PriceSpec extends spock.lang.Specification {
    def "rounds #price"() {
        expect:
        Script.run("rounds $price", price == 'odd')

        where:
        price << ['even', 'odd']
    }
}
