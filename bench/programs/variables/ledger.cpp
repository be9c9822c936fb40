// The standard containers, virtual calls, lambdas and an exception: orders are priced and booked.
#include <algorithm>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

#include "stage.h"

struct Order {
    std::string item;
    int quantity;
    double price;
};

struct Discount {
    virtual ~Discount() = default;
    virtual double apply(double amount) = 0;
};

struct Percentage : Discount {
    float rate = 0.125f;
    int uses = 0;
    double apply(double amount) override
    {
        double saved = amount * rate;
        uses++;
        return amount - saved;
    }
};

struct Ledger {
    std::map<std::string, double> totals;
    std::unordered_map<int, int> sizes;
    std::deque<double> recent;

    __attribute__((noinline)) double book(const Order &order, Discount &discount)
    {
        if (order.quantity < 0)
            throw std::invalid_argument("a negative quantity of " + order.item);
        double amount = discount.apply(order.quantity * order.price);
        totals[order.item] += amount;
        sizes[order.quantity]++;
        recent.push_back(amount);
        if (recent.size() > 3)
            recent.pop_front();
        return amount;
    }
};

static int rejected;
static std::string last_error = "none so far";

static __attribute__((noinline)) std::optional<double> median(std::vector<double> amounts)
{
    if (amounts.empty())
        return std::nullopt;
    std::sort(amounts.begin(), amounts.end());
    size_t middle = amounts.size() / 2;
    return amounts.size() % 2 ? amounts[middle] : (amounts[middle - 1] + amounts[middle]) / 2;
}

static __attribute__((noinline)) std::string describe(const Ledger &ledger)
{
    std::list<std::string> lines;
    std::set<int> lengths;
    for (const auto &[item, total] : ledger.totals) {
        std::string line = item + ": " + std::to_string(int(total));
        lengths.insert(line.size());
        lines.push_front(line);
    }
    std::string joined;
    for (const std::string &line : lines)
        joined += line + "; ";
    return joined;
}

static __attribute__((noinline)) double settle(Ledger &ledger, std::vector<Order> &orders)
{
    auto discount = std::make_unique<Percentage>();
    std::vector<double> amounts;
    for (Order &order : orders) {
        try {
            amounts.push_back(ledger.book(order, *discount));
        } catch (const std::exception &error) {
            last_error = error.what();
            rejected++;
        }
        order.quantity = 0;
    }
    double sum = std::accumulate(amounts.begin(), amounts.end(), 0.0);
    auto share = std::make_shared<std::pair<int, double>>(rejected, median(amounts).value_or(0) / sum);
    std::transform(amounts.begin(), amounts.end(), amounts.begin(), [&](double amount) {
        double part = amount / sum;
        return part * share->second;
    });
    std::string text = describe(ledger);
    orders.clear();
    return amounts.back() + text.size();
}

static __attribute__((noinline)) double run(long rounds)
{
    Ledger ledger;
    ledger.totals["carried over from last year"] = 99.5;
    std::vector<Order> orders = {{"bolts", 40, 0.15},     {"a rather long roll of cable", 2, 31.9},
                                 {"nuts", -1, 0.05},      {"bolts", 15, 0.17},
                                 {"washers", 40, 0.0125}, {"paint", 3, 12.0}};
    idle(rounds);
    observe_from_here();
    double result = settle(ledger, orders);
    return result + ledger.recent.front();
}

int main(int, char **argv)
{
    rejected += run(atol(argv[1]));
    crash(atol(argv[2]));
}
