from django.http import JsonResponse
from django.urls import path

from shop.models import Product

urlpatterns = [path("count", lambda request: JsonResponse({"count": Product.objects.count()}))]
