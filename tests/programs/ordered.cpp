// The C++ library's ways to order threads. Only the pushes to `raced` have a race.
#include <atomic>
#include <cassert>
#include <future>
#include <memory>
#include <string>
#include <thread>
#include <vector>

static std::vector<int> raced;

static const std::string &greeting()
{
    static const std::string text(40, 'a');
    return text;
}

int main()
{
    std::atomic<int> started{0};
    std::atomic<std::string *> published{nullptr};
    std::promise<std::string> promise;
    auto future = promise.get_future();
    auto shared = std::make_shared<std::string>(40, 'b');
    raced.reserve(2);
    auto work = [&, shared](bool is_first) {
        raced.push_back(1);
        for (started++; started.load(std::memory_order_acquire) < 2;)
            std::this_thread::yield();
        if (is_first)
            published.store(new std::string(*shared), std::memory_order_release);
        while (!published.load(std::memory_order_acquire))
            std::this_thread::yield();
        assert(published.load()->at(1) == 'b' && greeting().at(1) == 'a');
        is_first ? promise.set_value(greeting()) : assert(future.get().size() == 40);
    };
    std::thread first(work, true), second(work, false);
    shared.reset();
    first.join();
    second.join();
}
